jwks: {GET: anyone}
