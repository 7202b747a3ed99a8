using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Http;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>What has been learnt of the application's routes, and of the paths that clients ask for.</summary>
internal sealed class RequestProfiles
{
    // Clients choose the paths, so the table is fixed. Paths that share a profile go to the pool together, which is only slower.
    private const int PathProfiles = 4096;

    private readonly CallProfile?[] _paths = new CallProfile?[PathProfiles];
    private readonly ConditionalWeakTable<Endpoint, CallProfile> _routes = [];
    private bool _hasRoutes;

    // Where there are routes, a path is new whenever its id is, and that says nothing of its code.
    public Charge Of(string path) =>
        new(_paths[path.GetHashCode(StringComparison.Ordinal) & (PathProfiles - 1)] ??= new CallProfile { HasBeenFast = _hasRoutes }, path);

    public Charge Of(Endpoint route)
    {
        if (!_hasRoutes) _hasRoutes = true;
        return new Charge(_routes.GetValue(route, static _ => new CallProfile()), route);
    }
}
