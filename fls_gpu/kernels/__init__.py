"""Arrays in, arrays out: the stages of detection, each written once for both devices.

A stage is a plain function `stage(f, lo, hi, *arguments)` that does lanes `lo` to `hi` of frame
`f`; a lane is usually a beam. The CPU gives it all lanes at once, so that its loops across beams
are vectorised. CUDA gives each lane a thread. Lanes never write to the same place, and an array
that a stage writes to shares no memory with its other arguments.

The CUDA simulator runs stages as ordinary Python, where small integers wrap, so samples are
widened explicitly. The same casts let LLVM keep the vectors narrow.
"""
