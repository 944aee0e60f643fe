"""What RBAC and the Node authorizer allow."""
