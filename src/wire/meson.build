wire = declare_dependency(dependencies: base)
