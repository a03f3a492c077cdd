load_from:
  - python_module:
      module_name: radio_assets.definitions
      location_name: radio
