api-schema: {GET: anyone}
setup-schema: {GET: anyone}
ready: {GET: anyone, unless: 503}
settings-status: {GET: admin operator}
settings-release: {POST: operator}
