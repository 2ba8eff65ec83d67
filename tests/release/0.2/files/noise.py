def noise(trajectory):
    return len(trajectory.response)
