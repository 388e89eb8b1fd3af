name: demo
synthetic: {}
