def error_with(kind=Exception, /, **attributes):
    error = kind()
    for name, value in attributes.items():
        setattr(error, name, value)
    return error
