settings-notices: {GET: people, POST: people}
