"""One small reader for each label format. `recognise` chooses it; `Collector` checks its boxes."""
