"""Radio: was that model trained on my model's output?"""
