"""Files and data frames in, result files out.

A format gives a `Table` of raw cells. A `Reader` finds its layout and types its cells. From there
`training` infers a schema, and `scoring` reads for one that is already trained.
"""
