name: napari-msdamil
display_name: MS-DA-MIL
categories: [Image Processing, IO, Segmentation, Visualization]
contributions:
  commands:
    - id: napari-msdamil.read
      title: Open a slide, a result or a study
      python_name: napari_msdamil.gui.reader:get_reader
    - id: napari-msdamil.train
      title: Train a slide classifier
      python_name: napari_msdamil.gui.workspace:Train
    - id: napari-msdamil.patterns
      title: See what a model learnt
      python_name: napari_msdamil.gui.workspace:Patterns
    - id: napari-msdamil.predict
      title: Predict a slide
      python_name: napari_msdamil.gui.workspace:Predict
    - id: napari-msdamil.segment
      title: Segment tumor and stroma
      python_name: napari_msdamil.gui.workspace:Segment
    - id: napari-msdamil.ihc
      title: Compare with IHC
      python_name: napari_msdamil.gui.workspace:IHC
    - id: napari-msdamil.review
      title: Review a cohort's results
      python_name: napari_msdamil.gui.workspace:Review
    - id: napari-msdamil.sample_slide
      title: Open a synthetic slide
      python_name: napari_msdamil.gui.sample:sample_slide
    - id: napari-msdamil.sample_cohort
      title: Open a synthetic cohort
      python_name: napari_msdamil.gui.sample:sample_cohort
  readers:
    - command: napari-msdamil.read
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.tf2", "*.qptiff", "*.ptif", "*.ptiff", "*.ndpi",
         "*.vms", "*.vmu", "*.mrxs", "*.scn", "*.bif", "*.avs", "*.svslide", "*.czi", "*.dcm", "*.png",
         "*.jpg", "*.jpeg", "*.zarr"]
  widgets:
    - {command: napari-msdamil.train, display_name: Train, tabify: true}
    - {command: napari-msdamil.patterns, display_name: Patterns, tabify: true}
    - {command: napari-msdamil.predict, display_name: Predict, tabify: true}
    - {command: napari-msdamil.segment, display_name: Segment, tabify: true}
    - {command: napari-msdamil.ihc, display_name: IHC, tabify: true}
    - {command: napari-msdamil.review, display_name: Review, tabify: true}
  sample_data:
    - {key: slide, command: napari-msdamil.sample_slide, display_name: Synthetic slide}
    - {key: cohort, command: napari-msdamil.sample_cohort, display_name: Synthetic cohort to train on}
