import sys

from gemmbench.cli.main import main

sys.exit(main())
