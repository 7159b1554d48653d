"""Pan, Zhang, Wu, Xiao, Ji and Yang, "Justinian's GAAvernor", USENIX Security 2020."""
