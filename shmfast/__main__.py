from shmfast.cli import main

raise SystemExit(main())
