using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;
using Microsoft.AspNetCore.Routing.Matching;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// Charges a request to its route. It chooses nothing: a matcher's policy is the one hook between routing and the code
/// behind it that needs no line in the application, and can wait.
/// </summary>
internal sealed class RouteDispatch(TransportSettings settings, RequestProfiles profiles) : MatcherPolicy, IEndpointSelectorPolicy
{
    public override int Order => int.MaxValue;

    public bool AppliesToEndpoints(IReadOnlyList<Endpoint> endpoints) => settings.Dispatch == Dispatch.Auto;

    public Task ApplyAsync(HttpContext httpContext, CandidateSet candidates)
    {
        if (RequestDispatch.ConnectionOf(httpContext) is not { } connection) return Task.CompletedTask;

        // The candidates are in order, and the first that is valid wins.
        for (int index = 0; index < candidates.Count; index++)
        {
            if (!candidates.IsValidCandidate(index)) continue;

            Charge charge = profiles.Of(candidates[index].Endpoint);
            connection.SetRequest(charge);
            return CallRunner.Current?.Enter(charge) ?? Task.CompletedTask;
        }
        return Task.CompletedTask;
    }
}
