"""Other methods, reimplemented on our body to be compared with."""
