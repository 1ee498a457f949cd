"""The operator: Simulators become pods and Services, and Scenarios run in them."""
