using System.Net;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http.Features;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Binds nothing. Kestrel asks it about each HTTP/3 endpoint, which is how a limit that QUIC would ignore is noticed.</summary>
internal sealed class Http3Check(EndpointOptions endpoints) : IMultiplexedConnectionListenerFactory, IConnectionListenerFactorySelector
{
    public bool CanBind(EndPoint endpoint)
    {
        endpoints.RequireNoLimits(endpoint, "it serves HTTP/3");
        return false;
    }

    public ValueTask<IMultiplexedConnectionListener> BindAsync(
        EndPoint endpoint, IFeatureCollection? features = null, CancellationToken cancellationToken = default) =>
        throw new NotSupportedException("The engine has no QUIC.");
}
