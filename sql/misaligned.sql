-- For a row that is not where it was when the features were read.
error(
    'dbclust: the labels did not line up with their rows. If this statement changes the table that it '
    'clusters, store the labels first. Otherwise this is a bug: please report it.'
)
