"""What a table's cells show about its header, layout, dates, numbers and roles."""
