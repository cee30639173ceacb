"""Finding flashes: screening every frame, then inspecting each candidate.

The work goes through these modules in order:

1. `tiles` reduces each frame to about a thousand tiles.
2. `measure` finds each frame's new light and motion, and `score` compares the two.
3. `flashes` groups the frames that score highly into candidate flashes.
4. `inspection` looks at a few whole frames of each candidate, and `rejection` judges it.
5. `events` makes the table.

`screen` applies steps 2 and 3 to a stream of frames. `runs` is the task that a worker does, and
`finding` and `per_frame` hold the public functions. `first_look` finds the frames of MJPEG that are
so quiet that they need none of this.
"""
