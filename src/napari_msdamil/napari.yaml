name: napari-msdamil
display_name: MS-DA-MIL
categories: [Image Processing, IO, Segmentation, Visualization]
contributions:
  commands:
    - id: napari-msdamil.read
      title: Open a slide or a slide's result
      python_name: napari_msdamil.gui.reader:get_reader
    - id: napari-msdamil.train
      title: Train a slide classifier
      python_name: napari_msdamil.gui.train.widget:TrainWidget
    - id: napari-msdamil.predict
      title: Predict a slide
      python_name: napari_msdamil.gui.predict.widget:PredictWidget
    - id: napari-msdamil.segment
      title: Segment tumor and stroma
      python_name: napari_msdamil.gui.segment.widget:SegmentWidget
    - id: napari-msdamil.compare
      title: Compare with IHC
      python_name: napari_msdamil.gui.compare.widget:CompareWidget
    - id: napari-msdamil.review
      title: Review a cohort's results
      python_name: napari_msdamil.gui.review.widget:ReviewWidget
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
    - {command: napari-msdamil.train, display_name: Train}
    - {command: napari-msdamil.predict, display_name: Predict}
    - {command: napari-msdamil.segment, display_name: Segment}
    - {command: napari-msdamil.compare, display_name: Compare}
    - {command: napari-msdamil.review, display_name: Review}
  sample_data:
    - {key: slide, command: napari-msdamil.sample_slide, display_name: Synthetic slide}
    - {key: cohort, command: napari-msdamil.sample_cohort, display_name: Synthetic cohort to train on}
