using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;

namespace TcpKv.Hook;

/// <summary>Gives an ASP.NET Core app the tool's address and, unless it has TcpKv of its own, the tool's transport.</summary>
internal static class WebHostSetup
{
    private const string DefaultCertificate = "Kestrel:Certificates:Default";

    private static readonly string OwnPath = typeof(WebHostSetup).Assembly.Location;

    // Asked once, before the tool's copy can be found.
    private static readonly bool HasOwnEngine = HostObserver.AppHas("TcpKv.Engine");

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Apply(object hostBuilder) => ((IHostBuilder)hostBuilder).ConfigureAppConfiguration(AddSettings).ConfigureServices(AddServices);

    /// <summary>As the last source, these win over launchSettings.json and appsettings.json, and reach an app that reads no variables.</summary>
    private static void AddSettings(HostBuilderContext context, IConfigurationBuilder configuration)
    {
        var settings = new ConfigurationBuilder().AddEnvironmentVariables().Build().GetSection("TcpServer").AsEnumerable()
            .Where(setting => !HasOwnEngine && setting.Value is not null)
            .ToDictionary();
        if (Environment.GetEnvironmentVariable(HookContract.UrlVariable) is { } url)
        {
            settings[WebHostDefaults.ServerUrlsKey] = url;

            // Otherwise Kestrel:Endpoints and Listen() win, and every copy asks for the same port.
            settings[WebHostDefaults.PreferHostingUrlsKey] = "true";
        }
        if (Environment.GetEnvironmentVariable(HookContract.CertificateVariable) is { } certificate && !configuration.Build().GetSection(DefaultCertificate).Exists())
        {
            settings[$"{DefaultCertificate}:Path"] = certificate;
            settings[$"{DefaultCertificate}:KeyPath"] = Environment.GetEnvironmentVariable(HookContract.KeyVariable);
        }
        configuration.AddInMemoryCollection(settings);
    }

    private static void AddServices(HostBuilderContext context, IServiceCollection services)
    {
        if (!services.Any(service => service.ServiceType == typeof(IServer)))
            return;

        SpareChildren();
        if (HasOwnEngine)
            return;

        AssemblyLoadContext.Default.Resolving += FindBesideHook;
        AddTransport(context, services);
        Progress.Mark(HookContract.AttachedFile);
    }

    // Compiling a method loads the assemblies that it names, so this one must wait until they can be found.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void AddTransport(HostBuilderContext context, IServiceCollection services) => new BuiltWebHost(context, services).UseTcpKv();

    /// <summary>The programs that the app itself starts are not what is compared, and may have an older runtime.</summary>
    private static void SpareChildren()
    {
        string[] hooks = (Environment.GetEnvironmentVariable(HookContract.HooksVariable) ?? "").Split(Path.PathSeparator);
        Environment.SetEnvironmentVariable(HookContract.HooksVariable, string.Join(Path.PathSeparator, hooks.Where(hook => hook != OwnPath)));
    }

    private static Assembly? FindBesideHook(AssemblyLoadContext context, AssemblyName name) => name.Name is "TcpKv.Engine" or "TcpKv.AspNetCore"
        ? context.LoadFromAssemblyPath(Path.Combine(Path.GetDirectoryName(OwnPath)!, $"{name.Name}.dll"))
        : null;
}
