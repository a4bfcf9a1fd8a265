"""What the product does with damaged files, kills and full disks."""
