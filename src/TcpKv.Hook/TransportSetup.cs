using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace TcpKv.Hook;

/// <summary>Gives an app what the package would. Only this type names TcpKv's own, so they must be findable before it is used.</summary>
internal static class TransportSetup
{
    /// <summary>Before <c>Main</c>, only the variables can say whether TcpKv will be on.</summary>
    public static void BeforeMain()
    {
        try
        {
            PoolSpinning.Follow(IsOn(Variables().Build()));
        }
        catch (TcpServerStartException)
        {
            // It is reported when the host is built.
        }
    }

    /// <exception cref="TcpServerStartException">The section isn't one that TcpKv can read, and the app can do without TcpKv.</exception>
    public static void Add(HostBuilderContext context, IServiceCollection services)
    {
        // The variables must also turn TcpKv off in an app whose configuration reads none.
        IConfiguration configuration = Variables().AddConfiguration(context.Configuration).Build();
        try
        {
            PoolSpinning.Follow(IsOn(configuration));
        }
        catch (TcpServerStartException) when (HookedApp.IsCompared || HasTrustedProxies(configuration))
        {
            // Running without TcpKv would do more harm than the error with which the transport stops the start.
        }

        // UseTcpKv() adds a reader of the section only if there is none.
        services.AddSingleton<IConfigureOptions<TcpServerOptions>>(new TcpServerSection(configuration));
        new BuiltWebHost(configuration, services).UseTcpKv();
    }

    private static IConfigurationBuilder Variables() => new ConfigurationBuilder().AddEnvironmentVariables();

    private static bool IsOn(IConfiguration configuration) => TransportSettings.WhyOffWith(TcpServerSection.Read(configuration)) is null;

    private static bool HasTrustedProxies(IConfiguration configuration) => configuration.GetSection(TcpServerSection.Name).AsEnumerable()
        .Any(setting => setting.Key.EndsWith(nameof(TcpServerOptions.TrustedProxies), StringComparison.OrdinalIgnoreCase) && !string.IsNullOrEmpty(setting.Value));
}
