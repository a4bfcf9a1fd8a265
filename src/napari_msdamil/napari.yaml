name: napari-msdamil
display_name: MS-DA-MIL
