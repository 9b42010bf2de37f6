"""`bodyfit view`: fits in a browser, where they are judged.

The server keeps nothing about a tab: each request names the take, the version and the frame that it wants. It poses the
mesh and applies the lens with the code that everything else uses, so the page in `static/` only draws.

server      the routes, and the guard that keeps other sites out
library     the takes and their versions as they are on disk now; verdicts
chores      ranking takes and updating the report, away from the requests
frames      all that is drawn in one frame
pictures    a video's pictures, in any order
"""
