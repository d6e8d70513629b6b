"""What each reason for skipping or flagging a frame means, and what can be done about it."""

_COPY_AGAIN = "Copy or download it again."
REASONS = {
    # The face
    "no face": "No face with two upright eyes was found in the picture.",
    "no head pose": (
        "No head pose could be fitted to the landmarks, or the dataset has none for this frame."
    ),
    "poor fit": "The face model misses the landmarks by so much that the head pose is doubtful.",
    "flipped pose": (
        "The head is turned too far from the camera, lies on its side, or contradicts the dataset."
    ),
    "eyes outside frame": "The edge of the picture cuts off an eye.",
    "eyes not readable": "An eye is hidden, turned away or too small to tell open from shut.",
    "ambiguous person": "The face may not be that of the recording's own person.",
    "blink": "One eye or both are shut.",
    # The labels
    "implausible target": "The gaze target is not on the screen's side of the camera.",
    "invalid target": "The dataset marks the gaze target as wrong or untracked.",
    "bad annotation": "A file of labels, or one row of it, could not be understood.",
    "missing annotation": "There is a picture with no row of labels, or a row with no picture.",
    "missing frame": "A table of labels names a frame beyond the end of its video.",
    "not in the supplementary file": "The file given as --supplementary has no pose for it.",
    "eye tracker calibration": "The person was calibrating the eye tracker, so no label holds.",
    "not selected": "It has a strip in an earlier file, but gaze select was asked to leave it out.",
    # The camera
    "bad calibration": "The camera's calibration could not be read.",
    "calibration does not fit": "The picture has another shape than its camera is known to give.",
    "device was turning": "The picture's shape contradicts how the device was said to be held.",
    # The files
    "missing file": "The labels name a file that is not there. The copy may be incomplete.",
    "missing subject": "There are labels for this person, but no pictures.",
    "unreadable file": f"The file could not be opened or read. {_COPY_AGAIN}",
    "unreadable folder": "Permission to list the folder was denied.",
    "corrupt image": f"The picture is damaged or cut short. {_COPY_AGAIN}",
    "corrupt video": "The video is damaged. Reading stops there, or later labels would shift.",
    "damaged archive": f"The archive is damaged or cut short. {_COPY_AGAIN}",
    "file too large": "The file is over the limit for one picture or one table.",
    "image too large": "The picture has more pixels than the limit.",
    "unsupported format": "The picture's format cannot be read. Convert it to JPEG or PNG.",
    "not a photo or video": "The file is of another kind, and is not counted as a frame.",
    "hidden": "Its name starts with a dot. Rename it if it should be read.",
    "further frames": "Only the first picture of an animation, or of a file of pages, is read.",
    "further stream": "Only the main picture stream of a video is read.",
    "path outside the dataset": "Its path leads out of the dataset's folder, and is not followed.",
    "link or special file": "Links in an archive are not followed.",
}
