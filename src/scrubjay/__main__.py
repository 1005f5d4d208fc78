import sys

from scrubjay.cli import main

sys.exit(main())
