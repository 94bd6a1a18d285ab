site_name: spider-gym
site_description: Spider Solitaire as a fast, exact reinforcement-learning environment
site_dir: build/site
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.footer]

nav:
  - index.md
  - benchmark.md
  - environment.md
  - game.md
  - agents.md
  - training.md
  - evaluation.md
  - extending.md
  - planner.md
  - play.md
  - datasets.md
  - jax.md
  - results.md
  - reference.md
  - contributing.md

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
