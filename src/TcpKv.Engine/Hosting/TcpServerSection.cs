using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.Options;

namespace TcpKv.Engine.Hosting;

/// <summary>Reads the configuration section <c>TcpServer</c>.</summary>
internal sealed class TcpServerSection(IConfiguration? configuration = null) : IConfigureOptions<TcpServerOptions>
{
    public const string Name = "TcpServer";

    public void Configure(TcpServerOptions options) =>
        configuration?.GetSection(Name).Bind(options, binder => binder.ErrorOnUnknownConfiguration = true);
}
