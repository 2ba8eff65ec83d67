"""The page of `data review`, and the file that it edits."""
