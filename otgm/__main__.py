import sys

from otgm.cli import main

sys.exit(main())
