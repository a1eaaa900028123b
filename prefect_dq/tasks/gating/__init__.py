"""The parts of `quality_gate`: its policy, its ledger of reports, and the tasks that it waits for."""
