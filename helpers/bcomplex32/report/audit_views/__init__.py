"""The tables and plots of notebook 08. Each shows what the audit has, or says why it cannot."""
