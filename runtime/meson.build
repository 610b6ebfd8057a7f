# Code that runs inside other programs. Each folder builds its own library.
