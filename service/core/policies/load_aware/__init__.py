"""The policy for arms that slow down with their pending plays."""
