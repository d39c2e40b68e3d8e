# Fits the path that runner.py wrote and returns the best time and the coefficients.
suppressMessages(library(glmnet))
a <- commandArgs(TRUE)
n <- as.integer(a[2]); p <- as.integer(a[3]); m <- as.integer(a[4])
input <- file(file.path(a[1], "in"), "rb")
x <- matrix(readBin(input, "double", n * p), n)
y <- readBin(input, "double", n)
strengths <- readBin(input, "double", m)
close(input)
if (a[7] == "True") x <- Matrix::Matrix(x, sparse = TRUE)
folds <- as.integer(a[9])
shared <- list(family = a[5], lambda = strengths, standardize = a[8] == "True", thresh = as.numeric(a[6]), maxit = 1e8)
path <- function(...) {
  if (folds == 0) glmnet(x, y, ...) else cv.glmnet(x, y, foldid = (seq_len(n) - 1) %% folds + 1, ...)$glmnet.fit
}
times <- c()
while (length(times) < 20 && sum(times) < 1) {
  start <- Sys.time()
  fit <- do.call(path, shared)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), as.vector(as.matrix(coef(fit)))), file.path(a[1], "out"))
cat(packageDescription("glmnet")$Version)
