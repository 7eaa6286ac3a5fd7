title: Truth Spectrum
author: the Truth Spectrum maintainers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", _build, runs, lib, tests, notebooks, book/recorded]
execute:
  execute_notebooks: "off"
bibtex_bibfiles: [book/references.bib]
parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]
html:
  use_multitoc_numbering: true
sphinx:
  extra_extensions: [sphinx-mathjax-offline]
  config:
    bibtex_reference_style: author_year
    html_static_path: [book/static]
    html_css_files: [book.css]
    html_copy_source: false
    html_theme_options:
      navbar_persistent: []
      home_page_in_toc: true
      use_download_button: false
      logo: {text: Truth Spectrum}
