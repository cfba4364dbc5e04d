api-simulate: {POST: policy_author, body: {policy: {}}}
api-simulation: {of: simulation, GET: policy_author}

simulation-new: {POST: policy_author}
simulation: {of: simulation, GET: policy_author}
simulation-progress: {of: simulation, GET: policy_author}
