using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>A count of each client address's connections, which must hear of a close.</summary>
internal interface IAddressLimit
{
    void Leave(IPAddress client);
}
