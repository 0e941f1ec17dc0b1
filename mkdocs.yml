site_name: cthreads
site_description: Run NumPy functions and Python kernels on any GPU
site_dir: build/site
strict: true
use_directory_urls: false # so that the built pages also open from disk
hooks: [scripts/site_hooks.py]
watch: [README.md, benchmarks/README.md, examples]

theme:
  name: material
  font: false # so that a reader's browser asks no other host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/

nav:
  - Home: index.md
  - Start:
      - install.md
      - quickstart.md
      - moving.md
      - gallery.md
  - Functions:
      - functions.md
      - vocabulary.md
      - gradients.md
      - pytorch.md
  - Kernels:
      - concepts.md
      - kernels.md
      - numbers.md
      - arrays.md
      - launch.md
      - sync.md
      - subgroups.md
      - best-practices.md
      - export.md
      - source/examples/tour.ipynb.md
  - For both:
      - arena.md
      - errors.md
      - tools.md
      - math.md
      - devices.md
      - dask.md
  - Libraries:
      - algorithms.md
      - lab.md
  - Lattice QCD:
      - lattice.md
      - gauge-fields.md
      - hadrons.md
      - multigrid.md
      - distributed.md
      - pyqcu.md
  - Reference:
      - api.md
      - performance.md
      - source/benchmarks/README.md
  - Development:
      - architecture.md
      - dialect.md
      - instructions.md
      - contributing.md
      - testing.md
      - random-kernels.md
