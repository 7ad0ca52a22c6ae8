"""The part of stream training that needs no torch, and so runs on a gateway too."""
