"""The `lit` haze model: fog in a picture that is lit already, and that is also the target."""
