using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;

namespace TcpKv.Hook;

/// <summary>What the hook does to a web app only for <c>tcpkv compare</c>.</summary>
internal static class ComparisonSetup
{
    private const string DefaultCertificate = "Kestrel:Certificates:Default";
    private const string Enabled = "TcpServer:Enabled";

    /// <summary>As the last source, these win over launchSettings.json and appsettings.json, and reach an app that reads no variables.</summary>
    public static void AddSettings(IConfigurationBuilder configuration)
    {
        var settings = new ConfigurationBuilder().AddEnvironmentVariables().Build().GetSection("TcpServer").AsEnumerable()
            .Where(setting => !HookedApp.HasOwnTcpKv && setting.Value is not null)
            .ToDictionary(StringComparer.OrdinalIgnoreCase);
        IConfiguration own = configuration as IConfiguration ?? configuration.Build();

        // Otherwise every row would be Kestrel's. It is set only where it is given, since TcpKv 1.2 refuses the key.
        if (own[Enabled] is not null || settings.ContainsKey(Enabled))
            settings[Enabled] = "true";
        if (Environment.GetEnvironmentVariable(HookContract.UrlVariable) is { } url)
        {
            settings[WebHostDefaults.ServerUrlsKey] = url;

            // Otherwise Kestrel:Endpoints and Listen() win, and every copy asks for the same port.
            settings[WebHostDefaults.PreferHostingUrlsKey] = "true";
        }
        if (Environment.GetEnvironmentVariable(HookContract.CertificateVariable) is { } certificate && !own.GetSection(DefaultCertificate).Exists())
        {
            settings[$"{DefaultCertificate}:Path"] = certificate;
            settings[$"{DefaultCertificate}:KeyPath"] = Environment.GetEnvironmentVariable(HookContract.KeyVariable);
        }
        configuration.AddInMemoryCollection(settings);
    }

    /// <summary>The programs that the app itself starts are not what is compared, and may have an older runtime.</summary>
    public static void UnhookChildProcesses()
    {
        string[] hooks = (Environment.GetEnvironmentVariable(HookContract.HooksVariable) ?? "").Split(Path.PathSeparator);
        Environment.SetEnvironmentVariable(
            HookContract.HooksVariable, string.Join(Path.PathSeparator, hooks.Where(hook => hook != typeof(ComparisonSetup).Assembly.Location)));
    }
}
