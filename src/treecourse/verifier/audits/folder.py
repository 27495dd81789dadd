FIGURES, REPORT, OUTCOMES = "audit.json", "report.html", "outcomes.csv"
PROOFS, SUMS = "proofs", "SHA256SUMS"
MOST_PROOFS = 20
