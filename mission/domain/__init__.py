"""What a mission is made of: its file, its events, its rows and the jobs that it hands out."""
