site_name: tailorbench
strict: true
theme: {name: mkdocs, highlightjs: false}
hooks: [docs/site.py]
exclude_docs: |
  /*.py
  /*.sh
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, heading_level: 3}
nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - glossary.md
  - Verdicts:
      - audit.md
      - leaderboard.md
      - threat-model.md
      - attacks.md
      - rivals.md
      - guarded-tailor.md
      - guided-tailor.md
      - gaa.md
      - replication.md
      - replication-tables.md
  - Experiments:
      - search-spaces.md
      - training.md
      - models.md
      - own-data.md
      - search.md
      - analysis.md
      - clusters.md
      - extending.md
  - Reference:
      - catalogue.md
      - definitions.md
      - api.md
      - types.md
      - results-format.md
      - performance.md
      - architecture.md
      - contributing.md
