from spider_app.cli import main

raise SystemExit(main())
