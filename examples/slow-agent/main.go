// Links the policy in export_modalgate_policy_router/ with the bindings that `modalgate policy build` generates.
package main

import _ "policy/bindings/wit_exports"

func main() {}
