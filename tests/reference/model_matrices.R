# Writes the reference values of the formula tests: Rscript model_matrices.R > model_matrices.json
library(splines)
set.seed(1)
n <- 24
d <- data.frame(
  x = round(runif(n, 1, 9), 1), z = round(rnorm(n), 1), k = sample(rep(1:3, 8)),
  g = rep(c("b", "a", "c"), 8), h = rep(c("u", "v"), each = 12), flag = rep(c(TRUE, FALSE), 12),
  y = round(runif(n, 1, 9), 1)
)
d$y[7] <- NA
formulas <- c(paste("y ~", c(
  "x + g", "x * g", "x:g", "x + x:g", "g + x:g", "g * h", "g:h", "g + g:h", "x * z * h", "x:z:g",
  "x %in% g", "x + x %in% g", "g + h %in% g", "(x + z) %in% g", "x %in% (g + h)",
  "z * x %in% g", "x %in% g * z", "x %in% g:h", "x %in% g %in% h", "h / x %in% g",
  "g / x", "g / h", "g / h / x", "(g + h) / x", "g / (x + z)", "x / g", "x * z / g",
  "(x + z + g)^2", "(x + z + h)^3 - x:z:h", "x^2", "(x + g)^2 - g", "x * g - x", "x + z - z",
  "x:g - g:x + z", ".", ". - g - k", ". + x:z", "(. - g - h - k)^2", "1",
  "0 + x", "0 + g", "g + h - 1", "-1 + x * g", "0 + x:g + h", "x - 1 + 1", "x + 0", "0 + g:h",
  "flag", "0 + flag + x", "0 + flag + g", "g:flag", "x:flag", "x * flag", "flag / x",
  "x %in% flag", "0 + I(x > 4)", "z:I(x > 4)", "z:I(g == 'a')", "z:I(flag & (x > 4))",
  "factor(k)", "x:factor(k)", "0 + as.factor(k)", "factor(flag):x", "factor(k, c(3, 1, 2))",
  "relevel(factor(g), ref = 'c')", "C(factor(g), contr.sum)",
  "log(x) + sqrt(x)", "log(x, 2):g", "x + I(x^2)", "I(x * z) + exp(z)", "poly(x, 2, raw = TRUE)",
  "poly(x, 2) * h", "scale(x)", "bs(x, df = 3)"
)), "log(y) ~ .", "y - z ~ x", "y > 4 ~ x")

format_array <- function(values) {
  text <- if (is.character(values)) dQuote(values, FALSE) else tolower(values)
  paste0("[", paste(ifelse(is.na(values), "null", text), collapse = ","), "]")
}
format_model <- function(formula) {
  model <- lm(as.formula(formula), d)
  X <- model.matrix(model)
  # R keeps redundant columns, and its transforms also learn from the incomplete rows.
  is_comparable <- model$rank == ncol(X) && !grepl("scale|bs|poly\\(x, 2\\)", formula)
  sums <- format_array(round(sort(as.integer(rownames(X)) %*% X), 6))
  sprintf(
    '"%s": {"rank": %d, %s"fitted": %s}', formula, model$rank,
    if (is_comparable) sprintf('"column_sums": %s, ', sums) else "",
    format_array(round(fitted(model), 6))
  )
}
cat(sprintf(
  '{"source": "model_matrices.R in %s. column_sums are weighted by row number, and sorted.",\n',
  R.version.string
))
cat('"data": {', paste0('"', names(d), '": ', sapply(d, format_array), collapse = ",\n"), "},\n")
cat('"models": {\n', paste(sapply(formulas, format_model), collapse = ",\n"), "\n}}\n", sep = "")
