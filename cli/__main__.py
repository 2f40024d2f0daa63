"""`python -m fls_gpu.cli`, the same as `fls`."""

from .main import main

if __name__ == "__main__":
    main()
